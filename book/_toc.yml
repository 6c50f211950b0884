format: jb-book
root: index
parts:
  - caption: Chapters
    chapters:
      - file: 00_primer
      - file: 01_capacity
      - file: 02_svd
      - file: 03_attention
      - file: 04_precision
      - file: 05_shallow
      - file: 06_beyond
      - file: 07_your_data
  - caption: Results
    chapters:
      - file: scorecard
      - file: items
      - file: errata
  - caption: Manual
    chapters:
      - file: running
      - file: data
      - file: clusters
      - file: records
      - file: api
      - file: performance
      - file: references
