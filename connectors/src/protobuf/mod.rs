//! PROTOBUF and PROTOBUF_NOSR: schemas by `protox` and messages by `prost-reflect`, mapped to SQL
//! as Kafka Connect maps them.

mod compile;
mod implied;
mod mapping;
#[cfg(test)]
mod tests;
mod values;

use millrace_columns::Value;
use millrace_plans::RegisteredSchema;
use prost_reflect::prost::Message;
use prost_reflect::{DynamicMessage, FileDescriptor, MessageDescriptor};

pub(crate) use self::implied::implied_schema;
use self::mapping::Mapping;
use crate::schema::Layout;
use crate::schema::shape::Shape;

/// Which of a schema's messages is meant.
#[derive(Clone, Copy)]
pub(crate) enum Choice<'a> {
    /// The one with this full name, or the first.
    Named(Option<&'a str>),
    /// The one at this path of indexes; the empty path is the first message.
    At(&'a [usize]),
}

/// One message of a compiled schema.
pub(crate) struct ProtobufLayout {
    message: MessageDescriptor,
    mapping: Mapping,
    shape: Shape,
}

impl ProtobufLayout {
    pub(crate) fn new(schema: &RegisteredSchema, choice: Choice) -> Result<Self, String> {
        let file =
            compile::compile(schema).map_err(|why| format!("invalid Protobuf schema: {why}"))?;
        let message = choose(&file, choice)?;
        let (mapping, shape) = mapping::map_message(&message);
        Ok(Self { message, mapping, shape })
    }
}

fn choose(file: &FileDescriptor, choice: Choice) -> Result<MessageDescriptor, String> {
    match choice {
        Choice::Named(None) | Choice::At([]) => {
            file.messages().next().ok_or_else(|| "the schema has no message".to_owned())
        }
        Choice::Named(Some(name)) => {
            let qualified = format!("{}.{name}", file.package_name());
            let found = [name, &qualified].map(|it| file.parent_pool().get_message_by_name(it));
            found.into_iter().flatten().find(|it| it.parent_file() == *file).ok_or_else(|| {
                let known: Vec<_> = file.messages().map(|it| it.full_name().to_owned()).collect();
                format!("the schema has no message `{name}`, only {}", known.join(", "))
            })
        }
        Choice::At(path @ [first, rest @ ..]) => (file.messages().nth(*first))
            .and_then(|top| rest.iter().try_fold(top, |it, index| nested(&it).nth(*index)))
            .ok_or_else(|| {
                format!("the schema has no message at {:?}", &path[..path.len().min(8)])
            }),
    }
}

/// The messages that the text declares in `parent`: those made up for maps have no index.
fn nested(parent: &MessageDescriptor) -> impl Iterator<Item = MessageDescriptor> {
    parent.child_messages().filter(|child| !child.is_map_entry())
}

impl Layout for ProtobufLayout {
    fn shape(&self) -> &Shape {
        &self.shape
    }

    fn read(&self, bytes: &[u8]) -> Result<Value, String> {
        let message = DynamicMessage::decode(self.message.clone(), bytes);
        values::read_message(&self.mapping, &message.map_err(|error| error.to_string())?)
    }

    fn write(&self, datum: &Value, out: &mut Vec<u8>) -> Result<(), String> {
        let message = values::write_message(&self.mapping, &self.message, datum)?;
        message.encode(out).map_err(|error| error.to_string())
    }

    fn message_path(&self) -> Vec<usize> {
        let mut path = Vec::new();
        let mut message = self.message.clone();
        while let Some(parent) = message.parent_message() {
            path.extend(nested(&parent).position(|child| child == message));
            message = parent;
        }
        path.extend(message.parent_file().messages().position(|top| top == message));
        path.reverse();
        if path == [0] { Vec::new() } else { path }
    }
}
