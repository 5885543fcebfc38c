"""Work that is too large for one launch, one device or one machine.

A *piece* is a share of the work: some rows, planes or targets. A *team* is who does it: this machine's devices
(`Team`) or a Dask cluster's workers (`ClusterTeam`). `pieces.plan` cuts pieces that fit a device, `sharing.share_rows`
hands pieces to a team's devices, and `lazy` serves Dask's arrays, whose chunks are the pieces.
"""
