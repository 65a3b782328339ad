"""A transport whose receiver takes frames in any order, after Ultra Ethernet's: a baseline, not TTPoE.

It borrows TTP's headers, so that the same P4 forwards, marks and trims its frames, and a NIC's record for
its address and its cable. It runs none of the endpoint's logic. Other runs never import this.
"""
