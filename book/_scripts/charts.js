// Draw each figure's Vega-Lite chart in place of its picture, and again when the text's width changes.
for (const box of document.querySelectorAll("div.chart:not(.drawn)")) {
  const source = box.textContent;
  let chart, drawing = Promise.resolve();
  box.classList.add("drawn");

  async function draw() {
    // The schema names JupyterLab's version of Vega-Lite, about which our newer one would warn.
    const { $schema, ...spec } = JSON.parse(source);
    const width = Math.max(box.clientWidth - 80, 180);
    for (const panel of spec.vconcat ?? [spec]) {
      if (panel.usermeta?.keepShape) panel.height *= width / panel.width;
      panel.width = width;
    }
    for (const slider of spec.params ?? []) if (chart && slider.bind) slider.value = chart.view.signal(slider.name);
    chart?.finalize();
    chart = await vegaEmbed(box, spec, { actions: false, renderer: "svg" });
  }

  onNewWidth(box, () => (drawing = drawing.then(draw)));
}
