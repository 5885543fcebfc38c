"""Files of voxels: NIfTI, NRRD and TIFF stacks. Each reader gives a `Stored` volume."""
