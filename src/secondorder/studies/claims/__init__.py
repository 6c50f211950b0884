"""The claims of each chapter, with the rules that judge them."""
