"""Row weights from robust distances."""
