"""One module for each duty. `maintenance.DUTIES` lists them."""
