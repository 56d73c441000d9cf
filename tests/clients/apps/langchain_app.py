from calls import serve
from langchain.agents import create_agent
from langchain.agents.structured_output import ToolStrategy
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnablePassthrough
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_openai import ChatOpenAI
from pydantic import BaseModel, Field, ValidationError, field_validator

llm = ChatOpenAI(model="gpt-4o-mini")
prompt = ChatPromptTemplate.from_template(
    "Answer the question based only on the following context:\n{context}\n\nQuestion: {question}\n"
)


class Pet(BaseModel):
    name: str
    age: int = Field(ge=0)

    # A rule that the JSON schema does not show.
    @field_validator("name")
    @classmethod
    def capitalised(cls, name):
        if not name.istitle():
            raise ValueError("should start with a capital")
        return name


def rag(question, passages):
    retriever = InMemoryVectorStore.from_texts(passages, DeterministicFakeEmbedding(size=8)).as_retriever()
    context = retriever | (lambda found: "\n\n".join(each.page_content for each in found))
    return ({"context": context, "question": RunnablePassthrough()} | prompt | llm | StrOutputParser()).invoke(question)


def extract(text):
    """A retry sends the same request again."""
    chain = llm.with_structured_output(Pet)
    retrying = chain.with_retry(retry_if_exception_type=(ValidationError,), wait_exponential_jitter=False)
    return retrying.invoke(text).model_dump()


def extract_by_agent(text):
    """A retry adds the validator's complaint to the conversation."""
    agent = create_agent(llm, response_format=ToolStrategy(Pet))
    return agent.invoke({"messages": [text]})["structured_response"].model_dump()


serve(rag, extract, extract_by_agent)
