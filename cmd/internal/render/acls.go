package render

import (
	"slices"

	"klamm/admin"
)

// ACLs lists ACLs as kafka-acls does: under each of the principals, if any were asked about.
func ACLs(result admin.ACLs, principals []string) View {
	table := func(page *Page) {
		if aclTable(page, result.ACLs); len(result.ACLs) == 0 {
			page.Line("No ACLs.")
		}
	}
	return View{Value: result, Table: table, Text: func(page *Page) {
		if len(principals) == 0 {
			aclBlocks(page, "Current", result.ACLs)
		}
		for _, principal := range principals {
			page.Line("ACLs for principal `%s`", principal)
			aclBlocks(page, "Current", slices.DeleteFunc(slices.Clone(result.ACLs), func(acl admin.ACL) bool { return acl.Principal != principal }))
		}
	}}
}

// AddedACLs shows new ACLs and, like Kafka, all that their resources have now.
func AddedACLs(added, current admin.ACLs) View {
	fresh := slices.DeleteFunc(slices.Clone(added.ACLs), func(acl admin.ACL) bool { return slices.Contains(added.Existing, acl) })
	if added.DryRun {
		return aclChange(added, "Would add", fresh, nil)
	}
	return aclChange(added, "Added", fresh, func(page *Page) {
		aclBlocks(page, "Adding", added.ACLs)
		aclBlocks(page, "Current", current.ACLs)
	})
}

// RemovedACLs shows what was removed. Kafka's lines show only what is left.
func RemovedACLs(removed, current admin.ACLs) View {
	if removed.DryRun {
		return aclChange(removed, "Would remove", removed.ACLs, nil)
	}
	return aclChange(removed, "Removed", removed.ACLs, func(page *Page) { aclBlocks(page, "Current", current.ACLs) })
}

// aclChange takes no kafkaLines for a dry run.
func aclChange(result admin.ACLs, verb string, changed []admin.ACL, kafkaLines func(*Page)) View {
	summary := func(page *Page) {
		if count := len(result.Existing); count > 0 {
			page.Line("%d ACL%s existed already.", count, plural(count))
		}
		if len(changed) == 0 {
			page.Line(nothingChanges)
		} else {
			page.Line("%s %d ACL%s.", verb, len(changed), plural(len(changed)))
		}
	}
	details := func(page *Page) {
		aclBlocks(page, verb, changed)
		summary(page)
	}
	view := View{Value: result, Text: kafkaLines, Details: details, Table: func(page *Page) {
		aclTable(page, changed)
		summary(page)
	}}
	if result.DryRun {
		view.Text, view.Details = details, nil
	}
	return view
}

func aclTable(page *Page, acls []admin.ACL) {
	var rows [][]string
	for _, acl := range acls {
		rows = append(rows, []string{
			acl.ResourceType.String(), acl.ResourceName, acl.PatternType.String(), acl.Principal, acl.Host, acl.Operation.String(), acl.Permission.String(),
		})
	}
	if len(rows) > 0 {
		page.Table([]string{"RESOURCE", "NAME", "PATTERN", "PRINCIPAL", "HOST", "OPERATION", "PERMISSION"}, rows)
	}
}

// aclBlocks keeps the stray spaces of Kafka's lines.
func aclBlocks(page *Page, heading string, acls []admin.ACL) {
	sameResource := func(i, j int) bool {
		return j >= 0 && j < len(acls) &&
			acls[i].ResourceType == acls[j].ResourceType && acls[i].ResourceName == acls[j].ResourceName && acls[i].PatternType == acls[j].PatternType
	}
	for i, acl := range acls {
		before, after := "", ""
		if !sameResource(i, i-1) {
			page.Line("%s ACLs for resource `ResourcePattern(resourceType=%s, name=%s, patternType=%s)`: ", heading, acl.ResourceType, acl.ResourceName, acl.PatternType)
			before = " "
		}
		if !sameResource(i, i+1) {
			after = " \n"
		}
		page.Line(before+"\t(principal=%s, host=%s, operation=%s, permissionType=%s)"+after, acl.Principal, acl.Host, acl.Operation, acl.Permission)
	}
}
