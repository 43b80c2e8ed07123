# Has OpenShift's Cloud Credential Operator make the Secret that decom prefers to the Machine API's own.
apiVersion: cloudcredential.openshift.io/v1
kind: CredentialsRequest
metadata:
  name: decom
  namespace: openshift-cloud-credential-operator
spec:
  secretRef:
    name: decom-aws-credentials
    namespace: openshift-machine-api
  providerSpec:
    apiVersion: cloudcredential.openshift.io/v1
    kind: AWSProviderSpec
    statementEntries:
      - effect: Allow
        resource: "*"
        action:
          - ec2:DeleteNetworkInterface
          - ec2:DescribeInstances
          - ec2:DescribeNetworkInterfaces
          - elasticloadbalancing:DeregisterInstancesFromLoadBalancer
          - elasticloadbalancing:DeregisterTargets
          - elasticloadbalancing:DescribeInstanceHealth
          - elasticloadbalancing:DescribeLoadBalancerAttributes
          - elasticloadbalancing:DescribeLoadBalancers
          - elasticloadbalancing:DescribeTargetGroups
          - elasticloadbalancing:DescribeTargetHealth
