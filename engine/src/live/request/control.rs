//! The statements that only a server can execute, and their rules.

use millrace_compiler::ast::{Command, QueryAction};
use millrace_plans::QueryKind;

use super::{Outcome, Sandbox, set_properties};
use crate::live::journal::Action;
use crate::live::{Error, QueryState, QueryType, validator};

impl Sandbox<'_> {
    pub(super) fn command(&mut self, command: Command) -> Result<Outcome, Error> {
        match command {
            Command::Control { action, id } => self.control(action, id.map(|id| id.text)),
            Command::AlterSystem { property, value } => {
                let (property, value) = (property.text.to_lowercase(), value.text);
                set_properties(&mut self.session, &[(property.clone(), value.clone())])
                    .map_err(Error::bad_statement)?;
                validator::check_settings(self.session.settings(), &self.shared.config)?;
                let message = format!("'{property}' is set for the whole server");
                let action = Action::Set { property, value };
                Ok(self.add("cluster/system/alter".to_owned(), message, None, action))
            }
            Command::ExplainStatement(statement) => self.explain(*statement),
            question => Ok(Outcome::Ask(question, Box::new(self.session.clone()))),
        }
    }

    fn control(&mut self, action: QueryAction, id: Option<String>) -> Result<Outcome, Error> {
        let ids = match &id {
            Some(id) => self.target(action, id)?,
            None => {
                let writers = self.session.queries().filter(|query| query.sink.is_some());
                writers.map(|query| query.id.clone()).collect()
            }
        };
        let (done, effect) = match action {
            QueryAction::Pause => ("paused", Action::Pause(ids)),
            QueryAction::Resume => ("resumed", Action::Resume(ids)),
            QueryAction::Terminate => {
                if !ids.is_empty() {
                    self.check_may_define()?;
                }
                ("terminated", self.terminate(ids))
            }
        };
        let message = format!("{} {done}", if id.is_some() { "Query" } else { "All queries" });
        let verb = action.as_str().to_lowercase();
        let id = format!("{verb}/{}/execute", id.as_deref().unwrap_or("ALL"));
        Ok(self.add(id, message, None, effect))
    }

    /// The persistent query that `id` names, or none if it is a SELECT that is to be closed.
    fn target(&mut self, action: QueryAction, id: &str) -> Result<Vec<String>, Error> {
        let verb = action.as_str();
        let refuse = |why: &str| Err(Error::bad_statement(format!("cannot {verb} {id}: {why}")));
        let Some(query) = self.session.queries().find(|query| query.id == id) else {
            let mut all = self.shared.registry.describe_all().into_iter();
            let select = all.find(|query| {
                query.query_type != QueryType::Persistent && query.id.eq_ignore_ascii_case(id)
            });
            return match (select, action) {
                (None, _) => refuse("there is no such query (SHOW QUERIES lists them)"),
                (Some(select), QueryAction::Terminate) => {
                    self.to_close.push(select.id);
                    Ok(Vec::new())
                }
                (Some(_), _) => refuse("it is not a persistent query"),
            };
        };
        if query.kind == QueryKind::CreateSource {
            return refuse("it keeps the rows of a source table, and goes when that is dropped");
        }
        match self.shared.registry.describe(id).map(|query| query.state) {
            Some(QueryState::Error(cause)) if action != QueryAction::Terminate => {
                refuse(&format!("it has failed, with {cause} (replace it or TERMINATE it)"))
            }
            _ => Ok(vec![id.to_owned()]),
        }
    }
}
