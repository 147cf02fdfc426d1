"""Predicts speed on GPUs that we cannot time, for predict_speed.py and for the tests."""
