package aws

import (
	"context"
	"fmt"
	"slices"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/decom/decom/internal/teardown"
)

const (
	clusterTagPrefix = "sigs.k8s.io/cluster-api-provider-aws/cluster/"
	machineTag       = "MachineName"
)

// Inspect implements cloud.Session.
func (s *session) Inspect(ctx context.Context) (teardown.Power, teardown.ObservedState, error) {
	power, err := s.look(ctx)
	if err == nil && !s.placement.Leaving && (power == teardown.PowerOn || power == teardown.PowerOff) {
		err = s.recordTargets(ctx)
	}
	return power, s.instance.Observed, err
}

// look reads the instance afresh, verifies that it is this machine's, and adds to its observed state.
func (s *session) look(ctx context.Context) (teardown.Power, error) {
	listed, err := s.describeInstances(ctx, &ec2.DescribeInstancesInput{InstanceIds: []string{s.instance.ID}})
	if err != nil && !hasCode(err, "InvalidInstanceID.NotFound") {
		return "", err
	}
	i := slices.IndexFunc(listed, func(vm types.Instance) bool { return sdk.ToString(vm.InstanceId) == s.instance.ID })
	if i < 0 {
		return s.judgeUnlisted(ctx)
	}
	vm := listed[i]
	power := powerOf(vm)
	// EC2 drops a terminated instance's tags before the instance.
	if untagged := power == teardown.PowerGone && len(vm.Tags) == 0; !untagged && !s.ownsByTags(vm.Tags) {
		clusterKey, machineKey, machine := s.placement.ownership()
		return "", teardown.Block(teardown.ReasonIdentity,
			fmt.Sprintf("instance %s is not tagged as this machine's: it needs %s=owned and %s=%s", s.instance.ID, clusterKey, machineKey, machine),
			"correct the machine's instance ID; or, if the instance is this machine's, restore those tags")
	}
	seen := &s.instance.Observed
	seen.Endpoint, seen.Owner = s.placement.Region, s.account
	nics := slices.Clone(seen.NICs)
	for _, nic := range vm.NetworkInterfaces {
		if id := sdk.ToString(nic.NetworkInterfaceId); !slices.Contains(s.placement.UserNICs, id) {
			nics = append(nics, id)
			*seen = seen.Witnessing(id)
		}
	}
	slices.Sort(nics)
	seen.NICs = slices.Compact(nics)
	observeVolumes(seen, vm)
	return power, nil
}

// observeVolumes keeps what it saw last of an instance that is ending, which loses its volumes one by one.
func observeVolumes(seen *teardown.ObservedState, vm types.Instance) {
	if power := powerOf(vm); power == teardown.PowerGone || power == teardown.PowerEnding && seen.RootDisk != "" {
		return
	}
	seen.DisksWithVM = nil
	for _, device := range vm.BlockDeviceMappings {
		if device.Ebs == nil {
			continue
		}
		id := sdk.ToString(device.Ebs.VolumeId)
		if sdk.ToString(device.DeviceName) == sdk.ToString(vm.RootDeviceName) {
			seen.RootDisk = id
		}
		if sdk.ToBool(device.Ebs.DeleteOnTermination) {
			seen.DisksWithVM = append(seen.DisksWithVM, id)
		}
	}
}

func powerOf(vm types.Instance) teardown.Power {
	if vm.State == nil {
		return teardown.PowerUnknown
	}
	switch vm.State.Name {
	case types.InstanceStateNameRunning:
		return teardown.PowerOn
	case types.InstanceStateNameStopped:
		return teardown.PowerOff
	case types.InstanceStateNameShuttingDown:
		return teardown.PowerEnding
	case types.InstanceStateNameTerminated:
		return teardown.PowerGone
	default:
		return teardown.PowerUnknown
	}
}

// judgeUnlisted reads a not-found, which also means wrong account, wrong region, or too early.
func (s *session) judgeUnlisted(ctx context.Context) (teardown.Power, error) {
	if s.seenHere() {
		return teardown.PowerGone, nil
	}
	if !s.placement.Established {
		return teardown.PowerUnlisted, nil
	}
	if proven, err := s.scopeProven(ctx); err != nil || !proven {
		return teardown.PowerUnlisted, err
	}
	// The proof may not last, so it is recorded.
	s.instance.Observed.Endpoint, s.instance.Observed.Owner = s.placement.Region, s.account
	return teardown.PowerGone, nil
}

// scopeProven looks for an ID that no other account or region can have: that of another of the cluster's
// instances, which all share one identity, or this instance's on an interface.
func (s *session) scopeProven(ctx context.Context) (bool, error) {
	if ids := s.instance.Neighbours; len(ids) > 0 {
		// Unlike a list of IDs, a filter does not fail when one of them is gone.
		listed, err := s.describeInstances(ctx, &ec2.DescribeInstancesInput{Filters: filter("instance-id", ids...)})
		if err != nil || len(listed) > 0 {
			return err == nil, err
		}
	}
	nics, err := s.describeNICs(ctx, filter("tag:"+instanceTag, s.instance.ID))
	return len(nics) > 0, err
}

func (s *session) describeInstances(ctx context.Context, input *ec2.DescribeInstancesInput) (all []types.Instance, _ error) {
	const action = "ec2:DescribeInstances"
	err := s.link.eachPage(action, func(token *string) (*string, error) {
		input.NextToken = token
		page, err := read(ctx, s.link, action, s.ec2.DescribeInstances, input)
		if err != nil {
			return nil, err
		}
		for _, reservation := range page.Reservations {
			// An instance with no ID could be the very one that is sought.
			if slices.ContainsFunc(reservation.Instances, func(vm types.Instance) bool { return sdk.ToString(vm.InstanceId) == "" }) {
				return nil, s.link.explain(action, errIncomplete)
			}
			all = append(all, reservation.Instances...)
		}
		return page.NextToken, nil
	})
	if err != nil {
		return nil, err
	}
	return all, nil
}

func (s *session) ownsByTags(tags []types.Tag) bool {
	clusterKey, machineKey, machine := s.placement.ownership()
	return tag(tags, clusterKey) == "owned" && tag(tags, machineKey) == machine
}

func tag(tags []types.Tag, key string) string {
	if i := slices.IndexFunc(tags, func(t types.Tag) bool { return sdk.ToString(t.Key) == key }); i >= 0 {
		return sdk.ToString(tags[i].Value)
	}
	return ""
}

func filter(name string, values ...string) []types.Filter {
	return []types.Filter{{Name: &name, Values: values}}
}
