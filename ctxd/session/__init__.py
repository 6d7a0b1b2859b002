"""What is known of one session, and what to do about it. No I/O and no clock."""
