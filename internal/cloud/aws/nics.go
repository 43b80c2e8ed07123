package aws

import (
	"context"
	"fmt"
	"maps"
	"slices"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/decom/decom/internal/cloud"
	"github.com/decom/decom/internal/teardown"
)

// instanceTag is the VPC CNI's, on each interface that it makes for an instance.
const instanceTag = "node.k8s.amazonaws.com/instance_id"

// fate is what becomes of an interface that has outlived the instance.
type fate int

const (
	ignoreNIC fate = iota
	reportNIC
	awaitNIC
	deleteNIC
)

// Remains implements cloud.Session. It judges each interface as the instance's termination would leave it.
func (s *session) Remains(ctx context.Context) (cloud.Remains, error) {
	var remains cloud.Remains
	nics, err := s.candidateNICs(ctx)
	if err != nil {
		return remains, err
	}
	for _, id := range slices.Sorted(maps.Keys(nics)) {
		nic := nics[id]
		if s.releasing(nic) {
			if nic.Attachment != nil && sdk.ToBool(nic.Attachment.DeleteOnTermination) {
				continue
			}
			nic.Attachment, nic.Status = nil, types.NetworkInterfaceStatusAvailable
		}
		switch s.fateOf(nic) {
		case ignoreNIC, awaitNIC:
		case reportNIC:
			remains.KeptNICs = append(remains.KeptNICs, id)
		case deleteNIC:
			remains.DeletedNICs = append(remains.DeletedNICs, id)
		}
	}
	return remains, nil
}

// DeleteNICs implements cloud.Session.
func (s *session) DeleteNICs(ctx context.Context, op *cloud.Operation) ([]string, error) {
	switch power, err := s.look(ctx); {
	case err != nil:
		return nil, err
	case power == teardown.PowerEnding:
		return nil, s.awaitTermination()
	case power != teardown.PowerGone:
		return nil, teardown.Block(teardown.ReasonIdentity,
			fmt.Sprintf("instance %s is not known to be gone (it is %s), so its interfaces stay", s.instance.ID, power), "check the instance in "+s.place())
	}
	nics, err := s.candidateNICs(ctx)
	if err != nil {
		return nil, err
	}
	var remaining, awaited []string
	for _, id := range slices.Sorted(maps.Keys(nics)) {
		switch s.fateOf(nics[id]) {
		case ignoreNIC:
		case reportNIC:
			remaining = append(remaining, id)
		case awaitNIC:
			awaited = append(awaited, id)
		case deleteNIC:
			if op.Confirm == nil {
				remaining = append(remaining, id)
				continue
			}
			op.Deleting = id
			l := s.link
			l.subject = "interface " + id + " of " + l.subject
			_, err := change(ctx, l, op, "ec2:DeleteNetworkInterface", s.ec2.DeleteNetworkInterface, &ec2.DeleteNetworkInterfaceInput{NetworkInterfaceId: &id})
			if err != nil && !hasCode(err, "InvalidNetworkInterfaceID.NotFound", "InvalidNetworkInterface.InUse", "InvalidParameterValue") {
				return nil, err
			}
			// Only the next reading says what became of it.
			awaited = append(awaited, id)
		}
	}
	if len(awaited) > 0 {
		return nil, teardown.Wait("EC2 to let go of interface %s", teardown.Some(awaited))
	}
	return remaining, nil
}

// candidateNICs also searches by tags, for interfaces that were never observed on the instance.
func (s *session) candidateNICs(ctx context.Context) (map[string]types.NetworkInterface, error) {
	clusterKey, machineKey, machine := s.placement.ownership()
	searches := [][]types.Filter{
		filter("tag:"+instanceTag, s.instance.ID),
		append(filter("tag:"+machineKey, machine), filter("tag:"+clusterKey, "owned")...),
	}
	if seen := s.instance.Observed.NICs; len(seen) > 0 {
		searches = append(searches, filter("network-interface-id", seen...))
	}
	all := map[string]types.NetworkInterface{}
	for _, filters := range searches {
		nics, err := s.describeNICs(ctx, filters)
		if err != nil {
			return nil, err
		}
		for _, nic := range nics {
			all[sdk.ToString(nic.NetworkInterfaceId)] = nic
		}
	}
	return all, nil
}

// fateOf judges an interface as it stands now. The provider copies a Machine's tags onto interfaces that the
// user supplied, and Machines' names recur, so those tags count only on one that this run saw attached.
func (s *session) fateOf(nic types.NetworkInterface) fate {
	id, madeFor := sdk.ToString(nic.NetworkInterfaceId), tag(nic.TagSet, instanceTag)
	recorded := slices.Contains(s.instance.Observed.NICs, id)
	ordinary := []types.NetworkInterfaceType{types.NetworkInterfaceTypeInterface, types.NetworkInterfaceTypeEfa, types.NetworkInterfaceTypeEfaOnly}
	managed := sdk.ToBool(nic.RequesterManaged) || nic.Operator != nil && sdk.ToBool(nic.Operator.Managed) || !slices.Contains(ordinary, nic.InterfaceType)
	holder := holderOf(nic)
	switch {
	case slices.Contains(s.placement.UserNICs, id):
		return ignoreNIC
	case !recorded && madeFor != s.instance.ID && holder != "" && holder != s.instance.ID:
		// It belongs to a namesake.
		return ignoreNIC
	case managed:
		return reportNIC
	case s.releasing(nic):
		return awaitNIC
	case nic.Status != types.NetworkInterfaceStatusAvailable, s.placement.UserNICsUnknown:
		return reportNIC
	case madeFor == s.instance.ID, madeFor == "" && s.instance.Observed.WasAttached(id) && s.ownsByTags(nic.TagSet):
		return deleteNIC
	}
	return reportNIC
}

// releasing reports whether the interface becomes free by itself once the instance is terminated.
func (s *session) releasing(nic types.NetworkInterface) bool {
	holder := holderOf(nic)
	return holder == s.instance.ID || holder == "" && nic.Status == types.NetworkInterfaceStatusDetaching
}

// holderOf returns the ID of the instance that the interface is attached to, or "".
func holderOf(nic types.NetworkInterface) string {
	if nic.Attachment == nil {
		return ""
	}
	return sdk.ToString(nic.Attachment.InstanceId)
}

func (s *session) describeNICs(ctx context.Context, filters []types.Filter) (all []types.NetworkInterface, _ error) {
	const action = "ec2:DescribeNetworkInterfaces"
	err := s.link.eachPage(action, func(token *string) (*string, error) {
		page, err := read(ctx, s.link, action, s.ec2.DescribeNetworkInterfaces,
			&ec2.DescribeNetworkInterfacesInput{Filters: filters, MaxResults: new(int32(1000)), NextToken: token})
		if err != nil {
			return nil, err
		}
		all = append(all, page.NetworkInterfaces...)
		return page.NextToken, nil
	})
	if err != nil {
		return nil, err
	}
	return all, nil
}
