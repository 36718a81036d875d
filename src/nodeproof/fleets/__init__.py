"""Many reports in, one out. A package named `fleet` would hide the function of that name."""
