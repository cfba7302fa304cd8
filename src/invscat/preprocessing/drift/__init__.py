"""Changes of the liquid and of the gains between two scans, fitted as nuisance parameters."""
