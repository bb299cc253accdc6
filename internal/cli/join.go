package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/cli/membership"
	"github.com/clusterset/clusterset/internal/cli/output"
	"github.com/clusterset/clusterset/internal/hub/credential"
	"github.com/clusterset/clusterset/internal/model"

	"github.com/spf13/pflag"
)

type joinOptions struct {
	admissionFlags
	invitationFile string
}

func (o *joinOptions) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.ID, "cluster-id", "", "This cluster's ID; by default the one that it has joined with, or its ClusterProperty's")
	flags.StringVar(&o.SecretKey.Name, "secret", "", "The Secret for the credential; by default the install's, or else hub")
	flags.StringVar(
		&o.invitationFile,
		"invitation",
		"",
		"A file that invite has printed, or - for standard input; it takes no access to the hub",
	)
	o.admissionFlags.AddFlags(flags)
}

// saidByInvitation lists the flags that --invitation excludes, because `invite` has settled them already.
var saidByInvitation = []string{
	"hub-server", "hub-server-name", "hub-ca", "hub-proxy-url",
	"hub-context", "hub-kubeconfig", "hub-namespace", "token-duration", "ledger",
}

func (o *joinOptions) isInvited() bool { return o.flags.Changed("invitation") }

func (o *joinOptions) Validate([]string) error {
	for _, name := range saidByInvitation {
		if o.isInvited() && o.flags.Changed(name) {
			return fmt.Errorf("--%s cannot go with --invitation, which says all that: it is for `invite`", name)
		}
	}
	return o.validate()
}

func (o *joinOptions) Run(ctx context.Context, s *session) error {
	o.SecretKey.Namespace = s.overrides.Context.Namespace
	if o.isInvited() {
		return o.accept(ctx, s)
	}
	if err := o.connect(ctx, s); err != nil {
		return err
	}
	join := membership.Join{Invite: o.Invite}
	changes, err := join.Plan(ctx)
	if err != nil {
		return err
	}
	if err := o.consent.Make(ctx, s.out, changes); err != nil || o.consent.IsDryRun() {
		return err
	}
	if len(changes) > 0 {
		if err := join.Confirm(ctx); err != nil {
			return err
		}
		s.out.Say("Done.")
	}
	sayInstall(s.out, join.ID, join.Secret)
	return nil
}

func (o *joinOptions) accept(ctx context.Context, s *session) error {
	invitation, err := o.readInvitation(s.out.In)
	if err != nil {
		return fmt.Errorf("--invitation %s: %w", model.Quote(o.invitationFile), err)
	}
	id := invitation.ClusterID
	if o.ID != "" && !strings.EqualFold(o.ID, id) {
		return fmt.Errorf("the invitation is for %s, not %s", model.Quote(id), model.Quote(o.ID))
	}
	s.HubSecret, err = s.FindHubSecret(ctx)
	if err != nil {
		return err
	}
	accept := membership.Accept{Target: s.Target, Invitation: &invitation, SecretKey: o.SecretKey}
	changes, err := accept.Plan(ctx)
	if err != nil {
		return err
	}
	if err := o.consent.Make(ctx, s.out, changes); err != nil || o.consent.IsDryRun() {
		return err
	}
	if accept.Untraded {
		s.out.Say("The invitation is stored, and not tried. The chart's pods must trade it by %s.", endOf(invitation))
	} else if len(changes) > 0 {
		s.out.Say("Done.")
	}
	sayInstall(s.out, id, accept.Secret)
	return nil
}

func (o *joinOptions) readInvitation(stdin io.Reader) (credential.Credential, error) {
	if o.invitationFile == "-" {
		return membership.ReadInvitation(stdin)
	}
	file, err := os.Open(o.invitationFile)
	if err != nil {
		return credential.Credential{}, err
	}
	defer file.Close()
	return membership.ReadInvitation(file)
}

func endOf(invitation credential.Credential) string {
	return credential.ClaimsOf(invitation.Token).Ends.UTC().Format(time.RFC3339)
}

func sayInstall(out *output.Printer, id string, secret *install.HubSecret) {
	if len(secret.MountedBy) > 0 {
		return
	}
	out.Say("Now install the chart, with your image's repository in place of the example, and run `kubectl clusterset enable`:")
	out.Say("  helm install clusterset deploy/chart --namespace %s --set image.repository=registry.example.com/clusterset "+
		"%s %s --set controller.enabled=true --set allocate.mode=service",
		secret.Key.Namespace, helmValue("clusterID", id), helmValue("hub.secretName", secret.Key.Name))
}

// helmValue returns the flag that sets a chart value. It uses --set-string where Helm would not read the name as text, as with 7 or true.
func helmValue(key, name string) string {
	_, notNumber := strconv.Atoi(name)
	if errors.Is(notNumber, strconv.ErrSyntax) && !slices.Contains([]string{"true", "false", "null"}, name) {
		return "--set " + key + "=" + name
	}
	return "--set-string " + key + "=" + name
}
