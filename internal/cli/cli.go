// Package cli is `kubectl clusterset`. Each command parses its flags, loads what it needs, calls a package below this one, and prints.
//
// A command that changes something first builds a list of plan.Change, and shows it before it makes any. Results go to standard
// output in the format that -o names, and warnings go to standard error. No command says "Done." of something that it has not checked.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/clusterset/clusterset/internal/cli/output"
	"github.com/clusterset/clusterset/internal/model/version"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/klog/v2"
)

// options is implemented by each command, which keeps the values of its flags and arguments in its own fields.
type options interface {
	AddFlags(flags *pflag.FlagSet)
	// Validate takes the arguments, whose number has been checked. It refuses input that is wrong whatever the cluster holds.
	Validate(args []string) error
	Run(ctx context.Context, s *session) error
}

func commands(s *session) []*cobra.Command {
	return []*cobra.Command{
		s.command("status [NAME]", &statusOptions{}, "Show imports, exports, members, pool use and the leaders"),
		s.command("explain NAME", &explainOptions{}, "Show the records of a DNS name, service or address, or why it has none"),
		s.command("diagnose", &diagnoseOptions{}, "Check the CRD, access, a pod's way to the plugin, hub, ledger, imports and exports"),
		s.command("verify [NAME]", &verifyOptions{}, "Check the install end to end with throwaway objects, or connect to a service from a pod"),
		s.command("gather", &gatherOptions{}, "Write an archive of objects, Corefiles, logs and events, without secrets"),
		s.command("enable", &enableOptions{}, "Make the cluster's DNS, and any cache on the nodes, send the zone to the plugin"),
		s.command("adopt", &adoptOptions{}, "Take Lighthouse's imports over in place, with their addresses"),
		s.command("prune", &pruneOptions{}, "Remove the addresses and objects that an earlier mode of allocation has left"),
		s.command("uninstall", &uninstallOptions{}, "Remove our lines, objects and assigned addresses"),
		s.command("join", &joinOptions{}, "Make this cluster a member of a hub: its account there, and its CRDs and credential here"),
		s.command(
			"invite CLUSTER",
			&inviteOptions{out: s.out},
			"Make a member's account on the hub, and print an invitation for its administrator",
		),
		s.command("members", &membersOptions{}, "Show the hub's members, and which are silent, drained or unreachable"),
		s.command("drain CLUSTER", &drainOptions{drained: true}, "Move traffic away from a member, or from one of its services"),
		s.command("undrain CLUSTER", &drainOptions{}, "Let a drained member or service have traffic again"),
		s.command("leave", &leaveOptions{}, "Take this cluster out of the clusterset, on the hub and here"),
		s.command("forget CLUSTER", &forgetOptions{}, "Drop a retired member's holds, exports and account from the hub"),
		s.command("take-over", &takeOverOptions{}, "Let a restored cluster use its ID, once the original is gone for good"),
		{Use: "version", Short: "Show this program's version", RunE: func(*cobra.Command, []string) error { return printVersion(s.out) }},
	}
}

var (
	// errReported gives the exit code 1 to a command that has already printed why it fails.
	errReported = errors.New("see above")
	// errUnknown gives the exit code 2 to a command that found nothing wrong, and has printed what it could not check.
	errUnknown = errors.New("not all was checked")
)

func init() {
	cobra.EnableCommandSorting = false
	// client-go returns an error for every failure that it logs, so its log would only repeat them.
	klog.SetLogger(logr.Discard())
}

// Run runs one command line and returns the exit code: 0, 1 for an error or a failed check, or 2 for a check that could not be made.
func Run(ctx context.Context, args []string, in io.Reader, out, errOut io.Writer) int {
	s := &session{out: &output.Printer{In: in, Out: out, ErrOut: errOut}}
	root := newRoot(s)
	// Given a nil slice, cobra would read the process's own arguments.
	root.SetArgs(append([]string{}, args...))
	err := root.ExecuteContext(ctx)
	switch {
	case err == nil:
		return 0
	case errors.Is(err, errUnknown):
		return 2
	case !errors.Is(err, errReported):
		s.out.Error(err)
	}
	return 1
}

func newRoot(s *session) *cobra.Command {
	root := &cobra.Command{
		Use:           "kubectl-clusterset",
		Annotations:   map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl clusterset"},
		Short:         "Operate the clusterset CoreDNS plugin",
		Args:          cobra.ArbitraryArgs,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetOut(s.out.Out)
	root.SetErr(s.out.ErrOut)
	showVersion := root.Flags().Bool("version", false, "Show this program's version")
	root.RunE = func(_ *cobra.Command, args []string) error {
		switch {
		case *showVersion:
			return printVersion(s.out)
		case len(args) > 0:
			return unknownCommand(args[0])
		}
		return root.Help()
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w: `%s --help` lists the flags", err, cmd.CommandPath())
	})
	s.addFlags(root.PersistentFlags())
	root.AddCommand(commands(s)...)
	for _, cmd := range root.Commands() {
		allowBeforeName(root, cmd)
	}
	root.InitDefaultHelpCmd()
	s.addCompletions(root)
	return root
}

// allowBeforeName tells the root which of a command's flags take no value, so that `--yes drain` is not read as `--yes=drain`.
func allowBeforeName(root, cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if flag.NoOptDefVal != "" && root.Flags().Lookup(flag.Name) == nil {
			hidden := *flag
			hidden.Hidden = true
			root.Flags().AddFlag(&hidden)
		}
	})
}

// command builds a cobra command. It takes the number of arguments from use, in which an optional one stands in brackets.
func (s *session) command(use string, o options, summary string) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: summary}
	o.AddFlags(cmd.Flags())
	s.renameServerFlag(cmd.Flags())
	cmd.Args = func(_ *cobra.Command, args []string) error {
		most := strings.Count(use, " ")
		if len(args) > most || len(args) < most-strings.Count(use, "[") {
			return fmt.Errorf("wrong arguments: write `kubectl clusterset %s`", use)
		}
		return nil
	}
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if err := checkFormat(cmd, s.out.Format); err != nil {
			return err
		}
		if err := o.Validate(args); err != nil {
			return err
		}
		return s.run(cmd.Context(), o)
	}
	return cmd
}

func checkFormat(cmd *cobra.Command, format output.Format) error {
	switch {
	case format == output.Name && lists(cmd):
		return nil
	case !format.IsText() && cmd.Flags().Changed("no-headers"):
		return fmt.Errorf("--no-headers is for a table, and cannot go with -o %s", format)
	}
	return format.Validate()
}

func printHelp(help *cobra.Command, args []string) error {
	cmd, rest, err := help.Root().Find(args)
	if err != nil || (!cmd.HasParent() && len(rest) > 0) {
		return unknownCommand(args[0])
	}
	return cmd.Help()
}

func unknownCommand(name string) error {
	return fmt.Errorf("unknown command %q: `kubectl clusterset --help` lists them", name)
}

func printVersion(out *output.Printer) error {
	return output.Show(out, map[string]string{"version": version.Number}, func() { out.Say("kubectl-clusterset %s", version.Number) })
}
