"""ctxd for agent frameworks. Each adapter imports its own framework, so import only the one that you use."""
