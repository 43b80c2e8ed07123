package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/decom/decom/activities"
	"github.com/decom/decom/internal/apiserver"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/internal/workload"
)

// stopAPIServer recommends the graceful stop, and asks the cluster in a dry run whether it would admit the helper's Pod. It
// only warns, since a removal goes on without the stop.
func (c Clusters) stopAPIServer(ctx context.Context, survey activities.Survey) []Finding {
	m := survey.Machine()
	if m.Target.API != teardown.ClusterAPI || !m.ControlPlane {
		return nil
	}
	annotate := fmt.Sprintf("`kubectl annotate --overwrite cluster -n %s %s %s=true`", m.Target.Namespace, m.Target.Cluster, teardown.StopAPIServerAnnotation)
	warn := func(detail, fix string) []Finding {
		return []Finding{{Check: StopAPIServer, Result: Warning, Detail: detail, Fix: fix}}
	}
	value := m.Cluster.StopAPIServer
	switch on, err := strconv.ParseBool(value); {
	case err != nil && value != "":
		return warn(fmt.Sprintf("annotation %s has the value %q, which counts as false", teardown.StopAPIServerAnnotation, value), "run "+annotate)
	case err == nil && !on:
		return []Finding{skip(StopAPIServer, "turned off by the Cluster's annotation")}
	}

	namespace := c.Steps.HelperNamespace
	verdict, admitted := "Pod Security and the cluster's other admission would admit the helper's Pod in namespace "+namespace, true
	fix := "run " + annotate + ", once its Nodes can pull helperImage " + c.Steps.HelperImage
	err := c.tryHelper(ctx, survey)
	if refusal, ok := errors.AsType[*apiserver.RefusedError](err); ok {
		verdict, admitted = "the cluster would refuse the helper's Pod in namespace "+namespace+": "+refusal.Message, false
		fix = refusalFix(refusal, namespace)
	} else if errors.Is(err, errNoStaticPod) {
		return []Finding{skip(StopAPIServer, err.Error())}
	} else if err != nil {
		finding := Fail(StopAPIServer, err)
		finding.Result = Unproven
		return []Finding{finding}
	}
	switch {
	case value == "" && !admitted:
		fix += "; then run " + annotate
		fallthrough
	case value == "":
		return warn("clients that keep a connection to a departing control plane will stall, since its API server is not stopped first; "+verdict, fix)
	case !admitted:
		return warn(verdict, fix)
	}
	return []Finding{Pass(StopAPIServer, verdict+"; only a removal shows that its Nodes can pull "+c.Steps.HelperImage)}
}

var errNoStaticPod = errors.New("the API server does not run in a static Pod, so decom cannot stop it")

func (c Clusters) tryHelper(ctx context.Context, survey activities.Survey) error {
	m := survey.Machine()
	cluster, err := survey.Workload(ctx)
	if err != nil {
		return err
	}
	node, err := cluster.Node(ctx, m.NodeName)
	if node == nil {
		return cmp.Or(err, errNoStaticPod)
	}
	onNode := apiserver.OnNode{Cluster: cluster, NodeName: node.Name}
	server, err := onNode.Describe(ctx)
	if server == nil {
		return cmp.Or(err, errNoStaticPod)
	}
	stop := teardown.APIServerStop{Tries: 1, Namespace: c.Steps.HelperNamespace, Began: time.Now()}
	return onNode.TryHelper(ctx, apiserver.Helper{
		Pod: stop.Pods(m.Target)[0], Image: c.Steps.HelperImage, Node: node, Order: apiserver.NewOrder(m, node, *server, stop),
	})
}

func refusalFix(refusal *apiserver.RefusedError, namespace string) string {
	const privileged = "pod-security.kubernetes.io/enforce=privileged"
	switch {
	case strings.Contains(refusal.Message, "violates PodSecurity"):
		return "label namespace " + namespace + " with " + privileged + ", or set helperNamespace to one that has that label"
	case refusal.Cause == workload.Rejected:
		return "check that namespace " + namespace + " exists, and lift the restriction that the message names; or set helperNamespace"
	}
	return refusal.Fix
}
