"""DICOM cine loops. Only pixels, geometry and timing are read: no patient fields."""
