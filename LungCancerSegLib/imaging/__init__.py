"""Images and geometry. Arrays are [slice, row, column]; points are LPS millimetres."""
