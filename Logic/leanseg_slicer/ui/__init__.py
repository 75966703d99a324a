"""The parts of the panel, and the Segment Editor effect."""
