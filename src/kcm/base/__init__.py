"""What every layer needs: checks of options, estimator conventions, limits and progress."""
