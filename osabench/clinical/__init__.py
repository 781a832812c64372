"""Prediction of masks, an overlay, beats and ejection fraction for a clinical clip."""
