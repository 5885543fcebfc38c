"""Files of spatial data. Readers give a `Source` of columns, from which come `Samples`. Writers take `Layers`."""
