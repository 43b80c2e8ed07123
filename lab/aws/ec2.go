package aws

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

func (c *Cloud) serveEC2(call Call) (markup, *Error) {
	switch call.Action {
	case "DescribeInstances":
		return c.describeInstances(call)
	case "TerminateInstances":
		return c.changeInstances(call, func(instance *Instance) *Error { return c.terminate(instance, call.Source) })
	case "StartInstances":
		return c.changeInstances(call, c.start)
	case "RebootInstances":
		_, refusal := c.changeInstances(call, c.reboot)
		return field("return", true), refusal
	case "DescribeNetworkInterfaces":
		return c.describeInterfaces(call)
	case "DeleteNetworkInterface":
		return c.deleteInterface(call)
	case "ModifyNetworkInterfaceAttribute":
		return c.modifyInterface(call)
	case "RunInstances":
		return c.runInstances(call)
	case "DescribeInstanceTypes":
		return describeInstanceTypes(call)
	case "ModifyInstanceMetadataOptions":
		return c.modifyMetadataOptions(call)
	case "CreateTags":
		return c.createTags(call)
	case "DescribeVpcs":
		return describeVPCs(call)
	case "DescribeDhcpOptions":
		return describeDHCPOptions(call)
	}
	return unknownAction(call)
}

// passes applies the call's filters to a resource's tags and attributes.
func passes(call Call, tags, attributes map[string]string) (bool, *Error) {
	all := true
	for i, name := range call.list("Filter.%d.Name") {
		value, has := attributes[name]
		if key, isTag := strings.CutPrefix(name, "tag:"); isTag {
			value, has = tags[key]
		} else if !has {
			return false, refuse("InvalidParameterValue", "The filter '%s' is invalid", name)
		}
		all = all && has && slices.Contains(call.list(fmt.Sprintf("Filter.%d.Value.%%d", i+1)), value)
	}
	return all, nil
}

func tagSet(tags map[string]string) markup {
	var items []markup
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		items = append(items, element("item", field("key", key), field("value", tags[key])))
	}
	return element("tagSet", items...)
}

func (c *Cloud) describeInstances(call Call) (markup, *Error) {
	ids := call.list("InstanceId.%d")
	if len(ids) > 0 && call.Params.Has("MaxResults") {
		return "", refuse("InvalidParameterCombination", "The parameter instancesSet cannot be used with the parameter maxResults")
	}
	for _, id := range ids {
		if _, refusal := c.listedInstance(call.Place, id); refusal != nil && !c.settings.UnknownIsEmpty {
			return "", refusal
		}
	}
	var reservations []markup
	for _, instance := range c.instances {
		wanted, refusal := passes(call, instance.Tags, map[string]string{"instance-id": instance.ID, "instance-state-name": string(instance.State)})
		if refusal != nil {
			return "", refusal
		}
		if wanted && instance.Place == call.Place && !instance.Unlisted && (len(ids) == 0 || slices.Contains(ids, instance.ID)) {
			reservations = append(reservations, element("item", field("ownerId", instance.Account), element("instancesSet", c.instanceItem(instance))))
		}
	}
	reservations, next := c.page(reservations, call.Params.Get("NextToken"), "nextToken")
	return element("reservationSet", reservations...) + next, nil
}

func (c *Cloud) instanceItem(instance *Instance) markup {
	var nics []markup
	for _, nic := range c.interfaces {
		if nic.InstanceID != instance.ID || nic.Deleted {
			continue
		}
		item := field("networkInterfaceId", nic.ID) + groupSet(nic)
		if nic.primary {
			item += instance.addresses()
		}
		nics = append(nics, element("item", item))
	}
	// A terminated instance has left its network, and has no volumes.
	var network, volumes markup
	if instance.State != Terminated {
		volumes = element("item", field("deviceName", rootDevice), element("ebs", field("volumeId", instance.RootVolume()), field("status", "attached"), field("deleteOnTermination", true)))
		network = field("vpcId", instance.VPC()) + field("subnetId", instance.Subnet()) + instance.addresses()
	}
	return element("item", field("instanceId", instance.ID), element("instanceState", field("name", instance.State)),
		field("instanceType", instance.Type), field("imageId", instance.Image), element("placement", field("availabilityZone", instance.Zone())),
		network, element("metadataOptions", instance.metadataOptions()), tagSet(instance.Tags), element("networkInterfaceSet", nics...),
		field("rootDeviceType", "ebs"), field("rootDeviceName", rootDevice), element("blockDeviceMapping", volumes))
}

func groupSet(nic *Interface) markup {
	var items []markup
	for _, id := range nic.SecurityGroups {
		items = append(items, element("item", field("groupId", id)))
	}
	return element("groupSet", items...)
}

func (c *Cloud) changeInstances(call Call, change func(*Instance) *Error) (markup, *Error) {
	var items []markup
	for _, id := range call.list("InstanceId.%d") {
		instance, refusal := c.listedInstance(call.Place, id)
		if refusal != nil {
			return "", refusal
		}
		previous := instance.State
		if refusal := change(instance); refusal != nil {
			return "", refusal
		}
		items = append(items, element("item", field("instanceId", id),
			element("currentState", field("name", instance.State)), element("previousState", field("name", previous))))
	}
	if len(items) == 0 {
		return "", refuse("MissingParameter", "The request must contain the parameter InstancesSet")
	}
	return element("instancesSet", items...), nil
}

func (c *Cloud) listedInterface(place Place, id string) (*Interface, *Error) {
	if nic := find(c.interfaces, func(n *Interface) bool { return n.ID == id && n.Place == place && !n.Deleted }); nic != nil {
		return nic, nil
	}
	return nil, refuse("InvalidNetworkInterfaceID.NotFound", "The networkInterface ID '%s' does not exist", id)
}

func (c *Cloud) describeInterfaces(call Call) (markup, *Error) {
	ids := call.list("NetworkInterfaceId.%d")
	for _, id := range ids {
		if _, refusal := c.listedInterface(call.Place, id); refusal != nil {
			return "", refusal
		}
	}
	var items []markup
	for _, nic := range c.interfaces {
		wanted, refusal := passes(call, nic.Tags, map[string]string{"network-interface-id": nic.ID, "attachment.instance-id": nic.InstanceID})
		if refusal != nil {
			return "", refusal
		}
		if !wanted || nic.Place != call.Place || nic.Deleted || len(ids) > 0 && !slices.Contains(ids, nic.ID) {
			continue
		}
		use := field("status", "available")
		if nic.InstanceID != "" {
			use = field("status", "in-use") +
				element("attachment", field("instanceId", nic.InstanceID), field("deleteOnTermination", nic.DeleteOnTermination))
		}
		items = append(items, element("item", field("networkInterfaceId", nic.ID), use, field("interfaceType", nic.Type),
			field("requesterManaged", nic.RequesterManaged), element("operator", field("managed", nic.OperatorManaged)),
			groupSet(nic), tagSet(nic.Tags)))
	}
	items, next := c.page(items, call.Params.Get("NextToken"), "nextToken")
	return element("networkInterfaceSet", items...) + next, nil
}

func (c *Cloud) deleteInterface(call Call) (markup, *Error) {
	nic, refusal := c.listedInterface(call.Place, call.Params.Get("NetworkInterfaceId"))
	switch {
	case refusal != nil:
		return "", refusal
	case nic.InstanceID != "":
		return "", refuse("InvalidNetworkInterface.InUse", "Interface: [%s] in use.", nic.ID)
	}
	nic.Deleted = true
	return field("return", true), nil
}

// modifyInterface changes only the security groups.
func (c *Cloud) modifyInterface(call Call) (markup, *Error) {
	nic, refusal := c.listedInterface(call.Place, call.Params.Get("NetworkInterfaceId"))
	groups := call.list("SecurityGroupId.%d")
	switch {
	case refusal != nil:
		return "", refusal
	case len(groups) == 0:
		return "", refuse("InvalidParameterCombination", "No attributes specified.")
	}
	nic.SecurityGroups = groups
	return field("return", true), nil
}

func (c *Cloud) createTags(call Call) (markup, *Error) {
	for _, id := range call.list("ResourceId.%d") {
		tags, refusal := c.tagsOf(call.Place, id)
		if refusal != nil {
			return "", refusal
		}
		if *tags == nil {
			*tags = map[string]string{}
		}
		maps.Copy(*tags, call.tags("Tag"))
	}
	return field("return", true), nil
}

func (c *Cloud) tagsOf(place Place, id string) (*map[string]string, *Error) {
	if strings.HasPrefix(id, "eni-") {
		nic, refusal := c.listedInterface(place, id)
		if refusal != nil {
			return nil, refusal
		}
		return &nic.Tags, nil
	}
	instance, refusal := c.listedInstance(place, id)
	if refusal != nil {
		return nil, refusal
	}
	return &instance.Tags, nil
}
