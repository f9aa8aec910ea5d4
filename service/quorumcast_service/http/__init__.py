"""What every route shares: access, bodies, errors, paging, table formats and logs."""
