"""The coherent likelihood of a direction under one template, and the checks that rest on it."""
