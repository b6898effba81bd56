"""Chat templates and the escaping that keeps what people write as text."""
