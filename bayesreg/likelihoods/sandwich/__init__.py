"""`cov_type`: robust, clustered and HAC posteriors, which leave the errors unmodelled."""
