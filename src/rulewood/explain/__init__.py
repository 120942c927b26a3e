"""Models as text, reasons and pictures. This layer reads models, never learners."""
