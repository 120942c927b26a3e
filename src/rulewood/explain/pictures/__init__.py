"""Models as pictures. Each is laid out once as a drawing, which is written as SVG, PNG or PDF."""
