"""ca_learn against its peers, side by side and at equal quality."""
