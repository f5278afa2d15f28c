"""Starts a Ray that keeps to this machine, or joins a running one."""

import logging
import os
from unittest import mock

import ray
from ray._common.network_utils import build_address, is_localhost
from ray._common.tls_utils import add_port_to_grpc_server
from ray._private import node, ray_constants, utils

# Ray has no public switch for several of the things below, so the package asks for one minor version of it.


def start_local(*, cpus: int | None = None) -> None:
    """Starts Ray on this machine until the program ends. It listens on loopback and contacts nothing else.

    Ray counts on `cpus` cores, by default all of them.
    """
    _stay_offline()
    with (
        # The dashboard's process asks three clouds' metadata servers where it is, even when it is turned off.
        mock.patch.object(node.Node, "start_api_server"),
        # One machine needs no autoscaler, which has a metrics port.
        mock.patch.object(node.Node, "start_monitor"),
        # Without the dashboard's packages, its agent opens no port and loads no module.
        mock.patch.object(utils, "get_dashboard_dependency_error", return_value=ImportError()),
    ):
        ray.init(
            address="local",
            num_cpus=cpus,
            resources={"TPU": 0},  # Ray would ask a metadata server about any that it found.
            include_dashboard=False,
            logging_level=logging.WARNING,
            _system_config={"enable_metrics_collection": False},
        )


def join(address: str) -> None:
    """Connects to the cluster of which this machine is a node, at `HOST:PORT` or `auto`."""
    if "://" in address:
        raise ValueError(f"'{address}' is not supported: run on a node of the cluster, and give HOST:PORT")
    _stay_offline()
    ray.init(address=address, logging_level=logging.WARNING)


def confine_replica() -> None:
    """Keeps a Serve replica's own gRPC port on loopback if its node is. Ray opens it on every interface."""
    host = ray.util.get_node_ip_address()
    if is_localhost(host):
        mock.patch(
            "ray.serve._private.replica.add_port_to_grpc_server",
            lambda server, _: add_port_to_grpc_server(server, build_address(host, 0)),
        ).start()


def _stay_offline() -> None:
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    # With clusters off, a node's address is loopback, and Ray does not look for one by routing to a public
    # DNS server. This process has read the variable already.
    os.environ[ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR] = "0"
    ray_constants.ENABLE_RAY_CLUSTER = False
