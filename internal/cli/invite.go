package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/cli/membership"
	"github.com/clusterset/clusterset/internal/cli/output"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/credential"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"
)

type inviteOptions struct {
	admissionFlags
	secret string
	users  []string

	// out is the session's printer. Validate sends its text to standard error, so that document has standard output to itself.
	out      *output.Printer
	document output.Printer
}

func (o *inviteOptions) AddFlags(flags *pflag.FlagSet) {
	flags.StringArrayVar(&o.users, "user", nil, "Grant this federated identity, and make no invitation; repeatable, and empty for none")
	flags.BoolVar(&o.Replace, "replace", false, "Let a cluster that was rebuilt take the ID over from the one that had it")
	flags.StringVar(
		&o.secret,
		"secret",
		install.DefaultNamespace+"/"+membership.DefaultSecret,
		"The invitation's name in the member, as [NAMESPACE/]NAME",
	)
	o.admissionFlags.AddFlags(flags)
}

func (o *inviteOptions) Validate(args []string) error {
	o.document = *o.out
	o.out.Out = o.out.ErrOut
	o.out.Format = output.Text
	o.ID = strings.ToLower(args[0])
	o.SecretKey = model.Key{Namespace: install.DefaultNamespace, Name: o.secret}
	if strings.Contains(o.secret, "/") {
		o.SecretKey = model.ParseKey(o.secret)
	}
	if !model.IsLabel(o.SecretKey.Namespace) || len(validation.IsDNS1123Subdomain(o.SecretKey.Name)) > 0 ||
		o.SecretKey.Name == marks.OwnCredential {
		return fmt.Errorf("--secret %s: write NAME or NAMESPACE/NAME, with another name than %s", model.Quote(o.secret), marks.OwnCredential)
	}
	return cmp.Or(hub.CheckMemberID(o.ID), o.validateUsers(), o.validate())
}

func (o *inviteOptions) validateUsers() error {
	const mostUsers, longestUser = 8, 512
	if slices.Equal(o.users, []string{""}) {
		o.users = nil
	}
	o.users = slices.Compact(slices.Sorted(slices.Values(o.users)))
	if len(o.users) > mostUsers {
		return fmt.Errorf("--user is given %d times, past the limit of %d", len(o.users), mostUsers)
	}
	isUnfit := func(r rune) bool { return r == ' ' || r == utf8.RuneError || !strconv.IsPrint(r) }
	for _, user := range o.users {
		if user == "" || len(user) > longestUser || strings.ContainsFunc(user, isUnfit) {
			return fmt.Errorf("--user %s: write 1 to %d printable characters, with no space", model.Quote(user), longestUser)
		}
		if strings.HasPrefix(user, "system:") && !strings.HasPrefix(user, "system:serviceaccount:") {
			return fmt.Errorf("--user %s is one of Kubernetes' own: name the identity of the member's pods", model.Quote(user))
		}
	}
	return nil
}

func (o *inviteOptions) Run(ctx context.Context, s *session) error {
	if !s.hubIsNamed() && s.HubSecret == nil {
		s.hubNamespace = cmp.Or(s.hubNamespace, s.overrides.Context.Namespace)
	}
	if err := o.connect(ctx, s); err != nil {
		return err
	}
	if o.flags.Changed("user") {
		o.Users = &o.users
	}
	if err := o.Read(ctx); err != nil {
		return err
	}
	if o.consent.IsDryRun() && !o.document.Format.IsText() {
		return o.printObjects(ctx)
	}
	changes, err := o.Plan(ctx)
	if err != nil {
		return err
	}
	if err := o.consent.Make(ctx, s.out, changes); err != nil || o.consent.IsDryRun() {
		return err
	}
	if o.IsFederated() {
		s.out.Say("These are the member's values for the chart. Add hub.tokenAudience: one that the hub's API server takes from its issuer.")
		return output.ShowDocument(&o.document, federatedValuesOf(o.Invitation))
	}
	secret, err := o.Invitation.AsSecret()
	if err != nil {
		return err
	}
	s.out.Say("The invitation ends at %s. Send it as you would a password.", endOf(o.Invitation))
	s.out.Say("In the member, run `kubectl clusterset join --invitation FILE`, or apply it and give the chart %s %s.",
		helmValue("clusterID", o.ID), helmValue("hub.secretName", secret.Name))
	return output.ShowDocument(&o.document, secret)
}

func (o *inviteOptions) printObjects(ctx context.Context) error {
	objects, err := o.Objects(ctx)
	if err != nil {
		return err
	}
	o.out.Say("Dry run: nothing was changed. These objects hold no secret.")
	if !o.IsFederated() {
		o.out.Say("Once they are on the hub, `kubectl clusterset invite %s` prints an invitation.", o.ID)
	}
	return output.ShowObjects(&o.document, objects)
}

// federatedValues is the part of the chart's values that leads a federated member to its hub.
type federatedValues struct {
	ClusterID string `json:"clusterID"`
	Hub       struct {
		Server     string `json:"server"`
		ServerName string `json:"serverName,omitempty"`
		CA         string `json:"ca,omitempty"`
		ProxyURL   string `json:"proxyURL,omitempty"`
		Namespace  string `json:"namespace"`
	} `json:"hub"`
}

func federatedValuesOf(c credential.Credential) (values federatedValues) {
	values.ClusterID = c.ClusterID
	values.Hub.Server = c.Server
	values.Hub.ServerName = c.ServerName
	values.Hub.CA = string(c.CA)
	values.Hub.ProxyURL = c.ProxyURL
	values.Hub.Namespace = c.Namespace
	return values
}
