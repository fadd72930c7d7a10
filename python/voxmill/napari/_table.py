"""A measurement as a table."""

from __future__ import annotations

from typing import Any

from qtpy.QtCore import QAbstractTableModel, Qt
from qtpy.QtWidgets import QTableView

from .._tables import Table


class _Columns(QAbstractTableModel):
    def __init__(self, table: Table) -> None:
        super().__init__()
        self._names, self._columns = list(table.keys()), list(table.values())

    def rowCount(self, parent: Any = None) -> int:
        return len(self._columns[0]) if self._columns else 0

    def columnCount(self, parent: Any = None) -> int:
        return len(self._columns)

    def data(self, index: Any, role: int = Qt.ItemDataRole.DisplayRole) -> str | None:
        if role != Qt.ItemDataRole.DisplayRole:
            return None
        value = self._columns[index.column()][index.row()]
        return f"{value:.6g}" if isinstance(value, float) else str(value)

    def headerData(
        self, section: int, orientation: Any, role: int = Qt.ItemDataRole.DisplayRole
    ) -> str | None:
        is_title = role == Qt.ItemDataRole.DisplayRole and orientation == Qt.Orientation.Horizontal
        return self._names[section] if is_title else None


class TableView(QTableView):
    """Hidden while there is no table."""

    def __init__(self) -> None:
        super().__init__()
        self._columns: _Columns | None = None
        rows: Any = self.verticalHeader()
        rows.setDefaultSectionSize(self.fontMetrics().lineSpacing() + 6)
        rows.hide()
        self.hide()

    def show_table(self, table: Table | None) -> None:
        columns = None if table is None else _Columns(table)
        self.setModel(columns)
        self._columns = columns  # The view does not own its model.
        self.resizeColumnsToContents()
        self.setVisible(table is not None)
