"""From a statistic and a bound prior to a posterior and its evidence. Arrays only."""
