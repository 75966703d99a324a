"""The Segment Editor effect. Slicer uses the name of this directory as a global module name."""
