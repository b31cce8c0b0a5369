//! Forms a new quorum from one surviving voter, and keeps the other voters of the old one out.
