"""The parts that a column of the data can play in a model, other than that of a regressor."""

from enum import StrEnum


class Role(StrEnum):
    """What a column says about each row. A table holds it under this key, beside the variables."""

    #: The row's precision, relative to the others.
    WEIGHTS = "(weights)"
    #: Its level of the factor whose fixed effects are absorbed.
    ABSORBED = "(absorbed)"
    #: The group whose random intercept it shares.
    GROUP = "(group)"
    #: Its cluster, within which a sandwich covariance lets errors be correlated.
    CLUSTER = "(cluster)"
    SECOND_CLUSTER = "(second cluster)"
    #: When it was observed.
    TIME = "(time)"
    #: The firm, person or country that a panel follows through time.
    UNIT = "(unit)"


CLUSTERS = (Role.CLUSTER, Role.SECOND_CLUSTER)
GROUPINGS = (Role.ABSORBED, Role.GROUP, *CLUSTERS)
PANEL = (Role.TIME, Role.UNIT)
