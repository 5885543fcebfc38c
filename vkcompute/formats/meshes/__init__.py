"""Files of points and triangles. Readers give a `Cloud` or a `ModelData`, and writers take a `Surface`."""
