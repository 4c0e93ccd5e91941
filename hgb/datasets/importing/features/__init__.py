"""A node table's feature columns as one matrix. Nothing here is given the labels or the split.

`values` reads the cells, `encoders` fits and applies one column's scaler or vocabulary, and `encoding` does
so for all the columns of a node type.
"""

from hgb.core.errors import FileFormatError, HGBError
from hgb.core.graph import Array, Features
from hgb.datasets.importing.feature_columns import FeatureColumns
from hgb.datasets.importing.features.encoding import fit_encoding
from hgb.datasets.importing.features.values import as_table, read_values
from hgb.datasets.revision import FeatureSource
from hgb.tables.table import Rows


def read_features(
    rows: Rows, spec: FeatureColumns, node_type: str, trained: Array | None = None
) -> tuple[Features, FeatureSource]:
    """Return the features of a type that has feature columns, and what a revision keeps of their making.

    `trained` has the positions of the rows of the training period, on which alone the encoders are fitted.
    """
    values = read_values(rows, spec)
    try:
        encoding, features = fit_encoding(values, spec, node_type, trained)
    except FileFormatError as error:
        if trained is None:
            raise
        raise HGBError(f"{error} Only the {len(trained):,} rows of the training period count.") from None
    return features, FeatureSource(encoding.to_json(), as_table(values))
