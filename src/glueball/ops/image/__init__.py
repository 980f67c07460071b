"""Operators on images, which are (height, width, channels) unless an operator says otherwise."""
