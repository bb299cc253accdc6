apiVersion: v2
name: clusterset
description: Clusterset IPs and clusterset.local DNS for the Kubernetes Multi-Cluster Services API
type: application
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.30.0-0"
keywords: [coredns, dns, multicluster, mcs]
