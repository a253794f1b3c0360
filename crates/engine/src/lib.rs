//! Basalt as a library: sessions, planning and execution.
