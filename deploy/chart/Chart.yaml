apiVersion: v2
name: decom
description: Takes Kubernetes machines out of service, each as one durable Temporal workflow
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
