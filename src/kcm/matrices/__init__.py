"""`kcm.SOM`: self-organizing maps of any matrix."""
