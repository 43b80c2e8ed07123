package aws

import (
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/decom/decom/internal/cloud"
	"github.com/decom/decom/internal/teardown"
)

const terminateInstances = "ec2:TerminateInstances"

// Restarts implements cloud.Session. EC2 has one reboot, which it turns into a hard one after a few minutes.
func (s *session) Restarts(ctx context.Context) (teardown.Restarts, error) {
	power, err := s.look(ctx)
	if err != nil {
		return teardown.Restarts{}, err
	}
	if !alive(power) {
		return teardown.Restarts{Obstacle: fmt.Sprintf("there is no VM: instance %s is %s", s.instance.ID, power)}, nil
	}
	return teardown.Restarts{Ways: []teardown.Restart{teardown.Soft}}, nil
}

func alive(power teardown.Power) bool {
	return power == teardown.PowerOn || power == teardown.PowerOff || power == teardown.PowerUnknown
}

// Restart implements cloud.Session.
func (s *session) Restart(ctx context.Context, op *cloud.Operation, way teardown.Restart) error {
	power, err := s.look(ctx)
	ids := []string{s.instance.ID}
	switch {
	case err != nil:
		return err
	case !alive(power):
		// EC2 would accept the reboot of a terminated instance, and do nothing.
		op.Refused = true
		return teardown.Block(teardown.ReasonCloudRefused, fmt.Sprintf("instance %s is %s, so it cannot be restarted", s.instance.ID, power), "delete the Machine")
	case way == teardown.Start:
		_, err = change(ctx, s.link, op, "ec2:StartInstances", s.ec2.StartInstances, &ec2.StartInstancesInput{InstanceIds: ids})
	default:
		_, err = change(ctx, s.link, op, "ec2:RebootInstances", s.ec2.RebootInstances, &ec2.RebootInstancesInput{InstanceIds: ids})
	}
	op.Refused = notActedOn(err)
	return err
}

// Destroy implements cloud.Session. It never clears termination protection.
func (s *session) Destroy(ctx context.Context, op *cloud.Operation) (teardown.Power, error) {
	power, err := s.look(ctx)
	switch {
	case err != nil:
		return "", err
	case power == teardown.PowerGone, power == teardown.PowerUnlisted:
		return power, nil
	case power != teardown.PowerEnding:
		reply, err := change(ctx, s.link, op, terminateInstances, s.ec2.TerminateInstances, &ec2.TerminateInstancesInput{InstanceIds: []string{s.instance.ID}})
		if err != nil {
			return "", err
		}
		if changes := reply.TerminatingInstances; len(changes) == 1 && powerOf(types.Instance{State: changes[0].CurrentState}) == teardown.PowerGone {
			return teardown.PowerGone, nil
		}
	}
	return "", s.awaitTermination()
}

func (s *session) awaitTermination() error {
	return teardown.Wait("instance %s to be terminated", s.instance.ID)
}

// DeleteDisks implements cloud.Session. EC2 deletes the volumes that were made with an instance, and keeps the others.
func (*session) DeleteDisks(context.Context, *cloud.Operation) ([]string, error) { return nil, nil }
