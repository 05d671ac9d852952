"""From a model and data to a fit: binding, the majorize-minimize loop, its starts, paths."""
