"""Machine learning on geospatial and 3D data that says where it is wrong."""
