package cloudstack

import (
	"encoding/json"
	"time"

	"github.com/google/uuid"
)

type job struct {
	id, command, account, instanceID string
	created, completed               time.Time
	result                           json.RawMessage
	err                              *Error
	done                             chan struct{}
}

type jobAccepted struct {
	JobID string `json:"jobid"`
}

// submit queues work behind the queue's earlier jobs. The work runs with the cloud locked.
// Nothing is de-duplicated: two submits are two jobs.
func (c *Cloud) submit(req *request, queue, instanceID string, work func() (json.RawMessage, *Error)) json.RawMessage {
	j := &job{
		id: uuid.NewString(), command: req.command, account: req.caller.Name, instanceID: instanceID,
		created: time.Now(), done: make(chan struct{}),
	}
	c.jobs[j.id] = j
	previous := c.queues[queue]
	c.queues[queue] = j.done
	go func() {
		defer close(j.done)
		if previous != nil {
			<-previous
		}
		if req.fault.fault.Effect == HoldJob {
			select {
			case <-req.fault.cleared:
			case <-c.closed:
				return
			}
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		if req.fault.fault.Effect == FailJob {
			j.err = injectedError(req.fault.fault)
		} else {
			j.result, j.err = work()
		}
		j.completed = time.Now()
	}()
	return encode(jobAccepted{JobID: j.id})
}

func (c *Cloud) waitJobDuration() { c.waitUnlocked(c.settings.JobDuration) }

// waitUnlocked waits with the cloud unlocked, so that clients can see the state in between.
func (c *Cloud) waitUnlocked(duration time.Duration) {
	c.mu.Unlock()
	defer c.mu.Lock()
	c.sleep(duration)
}

// PurgeJobs forgets every finished job, as the server does after about a day.
func (c *Cloud) PurgeJobs() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for id, j := range c.jobs {
		if !j.completed.IsZero() {
			delete(c.jobs, id)
		}
	}
}

type jobReply struct {
	ID         string          `json:"jobid"`
	Command    string          `json:"cmd"`
	InstanceID string          `json:"jobinstanceid,omitempty"`
	Created    string          `json:"created"`
	Completed  string          `json:"completed,omitempty"`
	Status     int             `json:"jobstatus"`
	ResultCode int             `json:"jobresultcode"`
	ResultType string          `json:"jobresulttype,omitempty"`
	Result     json.RawMessage `json:"jobresult,omitempty"`
}

func (c *Cloud) queryJob(req *request) (json.RawMessage, *Error) {
	id := req.params["jobid"]
	j := c.jobs[id]
	switch {
	case id == "":
		return nil, missingParameter(req, "jobid")
	case j == nil:
		return nil, unknownEntity("jobid", id)
	case !c.mayTouch(req.caller, Owner{Account: j.account}):
		return nil, notPermitted(req.caller, id)
	}
	reply := jobReply{ID: id, Command: j.command, InstanceID: j.instanceID, Created: j.created.UTC().Format(timestampLayout)}
	if !j.completed.IsZero() {
		reply.Completed, reply.ResultType = j.completed.UTC().Format(timestampLayout), "object"
		reply.Status, reply.Result = 1, j.result
		if j.err != nil {
			reply.Status, reply.ResultCode = 2, CodeInternal
			reply.Result = encode(Error{Code: j.err.Code, Text: j.err.Text})
		}
	}
	return encode(reply), nil
}
