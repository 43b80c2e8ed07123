package aws

import (
	"cmp"
	"crypto/rand"
	"slices"
	"strconv"
	"time"
)

func (c *Cloud) serveSTS(call Call) (markup, *Error) {
	switch call.Action {
	case "GetCallerIdentity":
		return field("Account", call.Account) + field("Arn", cmp.Or(call.Role, "arn:aws:iam::"+call.Account+":user/lab")), nil
	case "AssumeRole":
		return c.assumeRole(call)
	}
	return unknownAction(call)
}

func (c *Cloud) assumeRole(call Call) (markup, *Error) {
	seconds, err := strconv.Atoi(cmp.Or(call.Params.Get("DurationSeconds"), "3600"))
	if err != nil || seconds < 900 || len(call.Params.Get("RoleSessionName")) < 2 {
		return "", refuse("ValidationError", "DurationSeconds or RoleSessionName is out of range")
	}
	role := c.roles[call.Params.Get("RoleArn")]
	trusted := slices.Contains(role.Trusts, call.Account) || slices.Contains(role.Trusts, call.Role)
	if !trusted || role.ExternalID != "" && role.ExternalID != call.Params.Get("ExternalId") {
		return "", denial(call)
	}
	key := c.addKey(Key{Account: role.Account, Role: role.ARN(), Allow: role.Allow, Token: rand.Text(),
		expires: time.Now().Add(cmp.Or(c.settings.SessionLifetime, time.Duration(seconds)*time.Second))})
	return element("Credentials", field("AccessKeyId", key.ID), field("SecretAccessKey", key.Secret),
		field("SessionToken", key.Token), field("Expiration", key.expires.UTC().Format(time.RFC3339))), nil
}
